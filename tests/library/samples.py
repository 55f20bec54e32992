PASSAGE = (
    "The train left the station before dawn, and most of the passengers were still asleep. "
    "She wrote a long letter to her brother but forgot to send it."
)
