"""Smart Turn v3: whether a pause ends the speaker's turn, judged by the sound of what came before."""
