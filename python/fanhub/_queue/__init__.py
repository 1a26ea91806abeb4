"""DeferredQueue."""
