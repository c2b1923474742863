"""English words that tell of a person's private life. They are doubted even under a name that code usually sets."""

import re

from tracegrade.core.redaction.field_names import words_of

_HEALTH = (
    r"\w{3,}(?:itis|osis|a?emia|phobia|ectomy|therapy|plegia|algia)|(?:carcin|melan|lymph|sarc|glauc)oma|cancer|tumou?r|hiv|aids"
    r"|herpes|syphilis|chlamydia|gonorrho?ea"
    r"|diabet\w+|asthma\w*|epilep\w+|dementia|alzheimers?|parkinsons?|autis\w+|adhd"
    r"|dialysis|hypertension|obesity|migraines?|insomnia|depress\w+|anxiety|bipolar|schizo\w+|ptsd|anorexi\w+|bulimi\w+"
    r"|suicid\w+|self harm|overdose|addict\w*|alcoholi\w+|rehab|pregnan\w+|abortion|miscarriage|(?:in)?fertil(?:e|ity)"
    r"|ivf|contracept\w+|menopause|impoten\w+|incontinen\w+|disabilit\w+"
)
_IDENTITY = (
    r"gay|lesbian|(?:bi|homo|hetero|a)sexual|transgender|queer|lgbt\w*|muslim|jewish|christian|catholic|protestant"
    r"|hindu|buddhist|sikh|mormon|atheist|democrat|republican|communist|socialist|refugee|asylum|undocumented|deport\w+"
)
_TROUBLE = (
    r"divorc\w+|adultery|infidelity|custody|widow\w*|bereave\w+|rape|arrest\w*|felon\w*|convict\w*|parole|prison\w*"
    r"|bankrupt\w*|insolven\w+|evict\w+|foreclosure|homeless\w*|unemploy\w+|gambling"
)
_PRIVATE = re.compile(rf"\b(?:{_HEALTH}|{_IDENTITY}|{_TROUBLE})\b")


def is_private(text: str) -> bool:
    return _PRIVATE.search(words_of(text)) is not None
