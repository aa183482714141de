"""What is known of a system before any fit: its wiring, its settings and its observed outcomes."""
