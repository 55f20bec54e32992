"""Downloads from Hugging Face, and what is converted from them."""
