"""What fanhub is compared with."""
