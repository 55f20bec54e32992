"""The routes behind the page's live panels."""
