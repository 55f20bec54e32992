"""What a newcomer can try with one click."""

from speech.jobs.examples import VOICE

EXAMPLES = {  # by their button
    "A story": {
        "text": "# The Lighthouse\n\nNobody had lit the lamp for thirty years. [pause 800ms] "
        "So who, Mara wondered, was climbing the stairs?"
    },
    "Numbers": {
        "text": "Your train leaves at 9:45 on March 3rd. "
        "The ticket costs $42.50, which is 15% less than in 2019."
    },
    "Two speakers": {
        "text": "en_US-ljspeech-medium: Did you hear that?\n"
        "en_US-john-medium: Only the wind. [pause 500ms] I hope."
    },
    "A saved voice": {
        "text": "This voice was saved from a short recording. You can record your own in the Voices tab.",
        "sampleVoice": VOICE.title,
    },
}
