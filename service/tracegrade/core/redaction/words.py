"""Words that decide whether a part of a name or an address is replaced."""

# Titles, particles, placeholders, and what logins are made of.
_NOT_NAMES = """
mr mrs ms miss dr prof sir jr sr ii iii de da do dos del la le van von der den bin al the of and or to for in on not no
your my name first last full middle here unknown none null nil na string text example sample test demo tbd todo redacted
placeholder provided required optional anonymous anon guest user customer client passenger member admin system assistant
agent bot support service account team id new default premium free trial api app web dev prod address insert enter
"""
# They stay in an address, so that it still reads as one.
_ADDRESS_WORDS = """
street st road rd avenue ave drive dr lane ln boulevard blvd way court ct place pl square sq terrace highway hwy
suite ste apartment apt unit flat floor room building po box north south east west rua rue calle avenida ул улица дом кв
"""
# Names that are English words too. They count only where they are written as names.
_ORDINARY_WORDS = """
an april art august baker bell best bill black brown can carol case chase cook dawn day dean drew early faith ford frank
gene good grace grant gray green grey guy hall he hill hope hunter iris ivy jack joy june king lane lee lily long love
ma major man mark mason max may miles page park pat penny price ray read rich rob rose ruby sandy short small so son
song stone sue summer sun ward white will wise wood young
"""
# With one of these, a name of several words is a firm's, a place's or a product's.
_BUSINESS_WORDS = """
inc ltd llc plc corp gmbh company hotel hostel resort restaurant cafe café store shop market pharmacy clinic hospital
bank airlines university museum shipping delivery plan account savings checking premium standard
chrome firefox safari sdk
"""

NOT_NAMES = frozenset(_NOT_NAMES.split())
ADDRESS_WORDS = frozenset(_ADDRESS_WORDS.split())
ORDINARY_WORDS = frozenset(_ORDINARY_WORDS.split())
BUSINESS_WORDS = frozenset(_BUSINESS_WORDS.split())
