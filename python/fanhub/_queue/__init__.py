"""DeferredQueue, and the consumer groups that feed one."""
