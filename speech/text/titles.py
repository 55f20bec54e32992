"""Titles before a name. Their full stop ends no sentence, and no piece."""

ENGLISH = {
    "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Messrs": "Messieurs", "Mme": "Madame",
    "Mlle": "Mademoiselle", "Dr": "Doctor", "Drs": "Doctors", "Prof": "Professor", "St": "Saint",
    "Rev": "Reverend", "Revd": "Reverend", "Fr": "Father", "Msgr": "Monsignor", "Hon": "Honorable",
    "Rt": "Right", "Capt": "Captain", "Cpt": "Captain", "Sgt": "Sergeant", "Lt": "Lieutenant",
    "Lieut": "Lieutenant", "Col": "Colonel", "Maj": "Major", "Gen": "General", "Brig": "Brigadier",
    "Adm": "Admiral", "Cdr": "Commander", "Cmdr": "Commander", "Cpl": "Corporal", "Pvt": "Private",
    "Pte": "Private", "Det": "Detective", "Insp": "Inspector", "Supt": "Superintendent", "Gov": "Governor",
    "Sen": "Senator", "Rep": "Representative", "Pres": "President", "Amb": "Ambassador",
    "Atty": "Attorney", "Asst": "Assistant", "Mt": "Mount", "Ft": "Fort",
}  # fmt: skip
_ELSEWHERE = (
    "Hr",
    "Frl",
    "Dott",
    "Sig",
    "Sr",
    "Sra",
    "Srta",
    "Dña",
    "Dra",
    "MM",
    "Mgr",
    "Ing",
    "Dhr",
    "Mevr",
)
_IN_CAPITALS = [title.upper() for title in ("Mr", "Mrs", "Dr", "Prof", "St", "Capt", "Sgt", "Lt", "Col")]
_OPENS_SENTENCE = (
    r"(?:He|She|It|We|They|You|I|A|An|The|This|That|There|These|Then|But|And|So|If|In|On|At|As|When|What"
    r"|His|Her|My|Our|Their|Its|No|Yes|Turn|Take|Go)\b(?!\.)"
)
_ANY = "|".join([*ENGLISH, *_ELSEWHERE, *_IN_CAPITALS])
# "Baker St. He left" has none.
TITLE = (
    rf"\b(?<!\d )(?P<title>{_ANY})\.(?= (?!{_OPENS_SENTENCE})(?:\p{{Lu}}|(?:and|de|du|v[ao]n|la|le)\b|d['’]))"
)
INITIAL = rf"(?<![\w.'’-])\p{{Lu}}\.(?= (?!{_OPENS_SENTENCE})\p{{Lu}})"
