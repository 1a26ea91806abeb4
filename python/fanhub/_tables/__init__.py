"""Tables, charts and replays. What needs an extra imports it only when it is used."""
