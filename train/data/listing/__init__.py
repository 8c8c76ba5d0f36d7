"""Which files a role has, and which label belongs to which image."""
