"""Fails if a test in the given JUnit reports passed in none of them."""

import sys
from collections.abc import Sequence
from xml.etree import ElementTree


def never_passed(reports: Sequence[str]) -> dict[str, str]:
    """Returns the name of each such test, with the reason that a report gives."""
    passed, reasons, modules = set(), {}, set()
    for report in reports:
        for case in ElementTree.parse(report).iter("testcase"):
            module, name = case.get("classname", ""), case.get("name", "")
            name = f"{module}::{name}" if module else name
            setbacks = [each for each in case if each.tag in ("skipped", "failure", "error")]
            if setbacks:
                reasons[name] = setbacks[0].get("message", "") if module else setbacks[0].text or ""
            else:
                passed.add(name)
                modules.add(module)
    # A module that one stack skips whole is listed test by test where it runs.
    return {name: why for name, why in reasons.items() if name not in passed | modules}


if __name__ == "__main__":
    missing = never_passed(sys.argv[1:])
    for test, reason in sorted(missing.items()):
        print(f"Passed on no stack: {test}: {reason}")
    sys.exit(bool(missing))
