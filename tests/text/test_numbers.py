import pytest

from speech.text.prepare import prepare


def say(text, language="en"):
    return " ".join(segment.spoken for segment in prepare(text, language))


def rows(table):
    return [tuple(line.split(" -> ")) for line in table.strip().splitlines()]


SPOKEN = rows("""
Henry VIII wrote Chapter IV. -> Henry the Eighth wrote Chapter Four.
Elizabeth I ruled before King James I did. -> Elizabeth the First ruled before King James the First did.
World War I, Rocky II and Super Bowl LVIII -> World War One, Rocky Two and Super Bowl Fifty-Eight
Pope John Paul II's visit in MCMXCVIII -> Pope John Paul the Second's visit in nineteen ninety-eight
Then came Charles V. He ruled. -> Then came Charles the Fifth. He ruled.
In May 5 people lost 5kg-10kg. -> In May five people lost five kilograms to ten kilograms.
# V -> Five
# I. Arrival -> One. Arrival
# I. M. Pei -> I. M. Pei
555-0100 -> five five five, zero one zero zero
+1 212 555 0100 -> plus one, two one two, five five five, zero one zero zero
020 7946 0958 -> zero two zero, seven nine four six, zero nine five eight
Call 911. -> Call nine one one.
They called 911 people. -> They called nine hundred eleven people.
500-1000 words -> five hundred to one thousand words
–5; $-20; -€3 -> minus five; minus twenty dollars; minus three euros
US$20; $5-10 -> twenty US dollars; five to ten dollars
£2-3m or 20 EUR -> two to three million pounds or twenty euros
5m dollars; 10m users; 20k views -> five million dollars; ten million users; twenty thousand views
5m tall and 3m across -> five meters tall and three meters across
a $20 bill and a 5 km run -> a twenty-dollar bill and a five-kilometer run
the $20 he owed -> the twenty dollars he owed
a further $20 went -> a further twenty dollars went
$9.5/month -> nine dollars and fifty cents per month
12/25/24 -> December twenty-fifth, twenty twenty-four
March 3-5, 44 BC -> March third to fifth, forty-four BC
15-Jan-2020 -> the fifteenth of January twenty twenty
All 5 may march 20 miles. -> All five may march twenty miles.
in 2:01:09 -> in two hours one minute and nine seconds
y = 2⋅x -> y equals two times x
2pm-5pm -> two PM to five PM
It takes 2-3 mins at 90 km/h. -> It takes two to three minutes at ninety kilometers per hour.
They won 3-2 in a 4-4-2, a 50-50 game. -> They won three to two in a four four two, a fifty fifty game.
Python 3.11.4 -> Python three point eleven point four
at 1428 Elm St. today -> at fourteen twenty-eight Elm Street today
Dial 999 or 112, ext. 204. -> Dial nine nine nine or one one two, extension two zero four.
Call 911 and 112 people will come. -> Call nine one one and one hundred twelve people will come.
1 000 000 or 25 000 people -> one million or twenty-five thousand people
In 2019 500 came. -> In twenty nineteen five hundred came.
€1.200,50 -> one thousand two hundred euros and fifty cents
€3,50 or 4,20 € -> three euros and fifty cents or four euros and twenty cents
On 12/25 we open, until 31/12. -> On December twenty-fifth we open, until December thirty-first.
Cut by 1/3 on 5/8 of it. -> Cut by one third on five eighths of it.
100s of the 1,000s of us -> hundreds of the thousands of us
the class of '09 paid 50p -> the class of oh nine paid fifty pence
10^3, and 2^-8 -> ten cubed, and two to the power of minus eight
It grew by 1/10 after 3/8 inch. -> It grew by one tenth after three eighths inch.
the $3 coffee and his $20 watch -> the three-dollar coffee and his twenty-dollar watch
The $20 went with the $5 saved. -> The twenty dollars went with the five dollars saved.
10M+ users, 3mn more, $10MM -> ten million plus users, three million more, ten million dollars
<$5 for ₹1,25,000 -> less than five dollars for one hundred twenty-five thousand rupees
Act III, scene ii, in 720p -> Act Three, scene two, in seven twenty P
Call 555 123 000. -> Call five five five, one two three, zero zero zero.
x² on 5 m² -> x squared on five square meters
""")


@pytest.mark.parametrize(("written", "spoken"), SPOKEN)
def test_english_is_said_as_a_person_would(written, spoken):
    assert say(written) == spoken


@pytest.mark.parametrize(
    "prose",
    [
        "I told Henry I was late.",
        "The Book I Read was the part I liked.",
        "Malcolm X met Generation X in Washington DC.",
        "Mix the MIX on a CD, size XL.",
        "Start IV fluids, said John V. Smith.",
        "See Appendix C and Part D.",
    ],
)
def test_letters_that_only_look_like_numerals_stay(prose):
    assert say(prose) == prose


def test_chinese_numbers_follow_their_use():
    assert say("我有2个苹果，请拨打119。", None) == "我有两个苹果，请拨打幺幺九。"
    assert say("2月2日2点，第2名已经等了2年。", None) == "二月二日两点，第二名已经等了两年。"
    assert say('他说"涨了3.5%"。', None) == '他说"涨了百分之三点五"。'
