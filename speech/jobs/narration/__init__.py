"""How `speak` gets through a long text: `plan` cuts it into pieces, and `narrator` speaks them."""
