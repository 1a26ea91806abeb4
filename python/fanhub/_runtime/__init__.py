"""What hubs, queues and buses run on: waiting, threads, logs, life cycles and exit."""
