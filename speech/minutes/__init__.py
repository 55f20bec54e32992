"""From a transcript to the items of its minutes: chosen by `extraction`, or written and then verified."""
