"""`fanhub demo`: simulated devices on a private Redis."""
