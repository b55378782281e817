"""Holds the backend whose clients are phones, and its server. See docs/phone-protocol.md."""
