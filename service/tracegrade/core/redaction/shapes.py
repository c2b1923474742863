"""What all detectors are made of. Patterns are RE2, and a pattern's group is the value itself."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tracegrade.core.redaction.substitutes import Substitutes

START = r"(?:^|[^0-9A-Za-z])"
END = r"(?:$|[^0-9A-Za-z])"
GAP = r"[ \x{a0}\x{2009}\x{202f}\x{2010}-\x{2013}-]"
REFERENCE_LABEL = re.compile(
    r"(?i)((order|invoice|tracking|ticket|booking|ref|reference|sku|serial|isbn|pedido|fa[ck]?tura|commande|ordine"
    r"|bestell(ung)?|rechnungs?|заказа?|订单|訂單|单号|注文|주문|คำสั่งซื้อ|ออเดอร์|พัสดุ|บาร์โค้ด)"
    r"([^\w,;?!]|_|number|nummer|n[orº]|id|is|номер|号码?|番号|번호|เลขที่|หมายเลข){0,8}|[0-9a-z]-)$"
)


class PrivateValueDetector(NamedTuple):
    """`substitute` gets the value and the text just before it, and gives None for a false alarm."""

    pattern: str
    substitute: Callable[[Substitutes, str, str], str | None]
    group: int = 1
    as_written: bool = False  # otherwise it sees full-width forms as ASCII
