"""How well a map agrees with reference labels, and how much ground each class covers."""
