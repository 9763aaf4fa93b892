"""Messages to people, and the heartbeat. Only a server sends them."""
