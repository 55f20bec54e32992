"""The routes behind the page's live panels and its history."""
