"""Users' SQL: the logins that it runs under, its sessions, and its results."""
