"""What people looked at, worked out from logged poses."""
