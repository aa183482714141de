"""What a known network says: its analysis, and how far it is from another."""
