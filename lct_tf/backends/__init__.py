"""Where the clients are: simulated on this machine or on Ray, or at real sites."""
