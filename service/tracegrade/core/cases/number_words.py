"""The words around a number that say what it is, as patterns over case-folded NFKC text.

A language that is missing here costs spare cases, not lost ones: a number matters until it is shown not to.
"""

import unicodedata


def _any_of(spaced: str, unspaced: str = "") -> str:
    """In `spaced`, `~` is any ending and `_` a space. Words of `unspaced` may touch their neighbours."""
    words = "|".join(spaced.split()).replace("~", r"[^\s\d:#.,?!]{0,12}").replace("_", " ")
    pattern = "|".join([rf"(?<![^\W\d])(?:{words})(?![^\W\d]|['’])", *unspaced.split()])
    return f"(?:{unicodedata.normalize('NFKC', pattern)})"


# Nouns for what is looked up by its number.
THING = _any_of(
    r"""(?<!scending\s)(?!(?<=\bin\s)order:)orders?
    invoice ticket booking reservation account parcel package shipment tracking subscription
    transaction receipt confirmation ref id sku rma ord (?<=my\s)(?:case|return|refund|request|application)
    claim customer delivery purchase reference
    (?:case|policy|member|serial|phone|product)(?=\s(?:number|no\b|#))
    lieferung (?:bestell|auftrags|kunden)nr\.? envío livraison spedizione zending paczk[aię] kargo~ شحنت?[ية]
    (?:bestellung|auftrag|rechnung|sendung|paket|buchung|bestelling|factuur|pakket)(?:s?nummer)?
    ordernummer bestellnummer kundennummer commande facture colis réservation reserva pedido factura
    fatura paquete pacote encomenda ordine fattura pacco prenotazione
    beställning(?:en)? bestilling(?:en)? ordren? faktur[aąęyu] tilau(?:s|sta|kse~) tellimuse?
    užsakym~ (?:pa)?sūtījum~ zamówieni~ przesyłk~ objednávk~ narudžb~ porudžbin~ naročil[oa] (?:meg)?rendelés~
    comand[aă] comenzii sipariş~ sifariş~ παραγγελ~ заказ(?:[ауеы]|ом)? посылк~ замовленн~ поръчк~ тапсырыс~
    ה?הזמנה (?:ال)?طلبي?ة? سفارش آرڈر pesanan đơn(?:_hàng)? agizo archeb
    pöntun~ eskaera ordú porosi[an]? нарачк~ поруџбин~ buyurtma~ захиалг~ შეკვეთა պատվեր~""",
    "订单 訂單 单号 單號 发票 快递 运单 包裹 注文 請求書 予約 주문 예약 송장 คำสั่งซื้อ ออเดอร์ พัสดุ ऑर्डर অর্ডার ஆர்டர் "
    "荷物 택배 पार्सल สินค้า(?=หมายเลข) ఆర్డర్ ಆರ್ಡರ್ ഓർഡർ ઓર્ડર ਆਰਡਰ ትዕዛዝ",
)
# Those of them that mean the number itself, so that no amount can follow.
IDENTIFIER = _any_of(r"id ref sku rma \w+nummer \w+nr\.?", "单号 單號")
# Some languages put this between the noun and its number.
MY = _any_of("mín min mi mea meu mia μου ko saya yangu langu của_tôi שלי من", "ของฉัน ของผม")
NUMBER = _any_of(
    r"""number no nr num id n° n(?=\.) nummer~ número numéro numero numer numaralı nolu nomor namba nambari
    số číslo broj számú номер رقم מספר شماره""",
    r"编号 編號 号 號 番号 번호 (?<=\d{3})번 หมายเลข नंबर",
)
ASKING_FOR = _any_of(
    r"(?<!\ba\s)status_(?:of|for|on) track look_?up where_is where's (?:check|update|news)_(?:on|about)"
)
# Five digits after these are an id. Fewer are as often a price or a status.
ACTING_ON = _any_of("""waiting_(?:for|on) eta_(?:for|on|of) cancel to_return case request application po""")
ARRIVING = _any_of(
    r"arrived? shipped delivered dispatched late delayed lost stuck (?<=t\s)come (?<=never\s)came show(?:ed|n)?_up"
)
# A request that asks where a thing is, and whose answer is the same whenever that was due.
WHEREABOUTS = _any_of(
    r"""where(?:'?s|_is|_are) waiting tracking update_on gets?_here supposed_to_(?:come|arrive)
    (?:not|never|(?:has|have|did)n['’]?t)_(?:yet_)?(?:arrived?|come|came|received|(?:been_)?delivered)
    kde hvor missä wo dónde où onde cadê dov(?:e|(?='è)) waar gdzie nerede где أين कहाँ""",
    "在哪 到哪 どこ 어디 ที่ไหน",
)
# Beside these, a date or a wait may decide what the user is owed, or be what they ask for.
REMEDY = _any_of(
    r"""refund~ return~ cancel~ compensat~ warranty entitled eligible money change move instead reschedul~ by until
    deliver send book postpone hold
    ~erstatt~ ~zurück~ storn~ reembols~ devol~ rembours~ retour~ annul~ rimbors~ terug~ zwr[oó]~ iade iptal
    возвр~ верн~ отмен~""",
    "退 取消 改 返金 返品 キャンセル 환불 반품 취소 คืน ยกเลิก استرد إلغاء रिफंड वापस",
)
# After these, "order" or "claim" is a verb.
BEFORE_A_VERB = _any_of(
    "(?:want|like|need|wish|have|how|able|going)_to i we you please can could will let's i'll we'll "
    "cannot can't couldn't just (?:i|we|you)_(?:still|also)"
)
# Nouns that also open a command, and what follows that command's amount: "Invoice 1250 to Acme".
ALSO_A_VERB = _any_of("order invoice purchase claim factura fattura rechnung")
TO_WHOM = _any_of("to for from a an")
OF_WHAT_KIND = _any_of(r"in(?!\stransit) with at more extra please")
# After these, the noun's number is its price or size: "Top up my account 25", "the minimum order 25".
PAYING = _any_of("(?:charge|refund|credit|debit|bill|pay|top_up)_(?:the|my|his|her|their|our|this)")
PAYEE = _any_of("account customer")
SIZING = _any_of("minimum maximum min max average (?:make|set)_(?:the|my|this)")
# What is yet to be made has no id: "Create invoice 1249".
CREATING = _any_of(
    "(?:create|raise|issue|generate|draft|write|prepare|place)(?:_an?)?(?:_new)? erstelle crea créer? создай выстави"
)
# What else a user gives so that their order can be found.
CONTACT = _any_of("zip post(?:al)?_?code phone tel mobile plz")
# After a number, these show that it counts nothing and describes nothing.
NO_NOUN = _any_of(
    """please pls thanks now right today yet again still never currently for at in on from to and but it i that
    which (?:is|was|has|had|does|did)(?:n['’]t)? says shows seems needs looks appears remains keeps arrives ships
    contains includes gets goes comes came arrived because since est es está ist
    details missing wrong"""
)
ASKING_THE_MEANING = _any_of(
    "mean(?:s|ing)? explain summari[sz]e colou?r bedeutet significa signifie означает", "意思 意味"
)
FAULT_OR_VERSION = _any_of(
    "errors? errno exception https? version fehler(?:code)? erreur erro errore fout błąd ошибк~",
    "错误 錯誤 エラー 오류 版本",
)

ARITHMETIC = _any_of(
    r"""prim[eoz]~ primtal~ priem~ premier pierwsz~ prvočísl~ prímszám~ alkuluku~ asal прост[оы]~ πρώτοσ
    factor(?:s|ial|i[sz]e)? divi[ds]~ teilbar geteilt multipl~ times plus minus sum product_of square~ cube[ds]?
    root wurzel raíz racine корень умнож~ раздел[иё]~ плюс минус percent~ prozent convert calcul~ calcol~ berechne~
    compute solve equation odd_or_even greater larger_than smaller_than leap_year binary hexadecimal numerals
    dos(?:e|es|is|age|ierung) overdose dawk~ доз[аыуи]~ aged""",
    "质数 質數 素数 素數 소수 乘以 除以 平方 剂量 劑量 用量 복용량 أولي جرعة अभाज्य खुराक จำนวนเฉพาะ",
)
MEASURE = _any_of(
    r"""(?:year|yr|month|week|day)s?[\s-]old yo mg mcg μg ml iu kg kilos? lbs? mmol mmhg (?:milli)?grams? tablets?
    pills? drops años anos anni ans mois meses mesi jahren? jährig~ monaten? jaar~ år~ vuot~ vuoti~ lata? éves
    ani yaş~ ετών χρονών лет года? рок[иі]в? летн~ месяц~ мг мкг мл кг tuổi tahun سنة سنوات ملغ ساله
    g l oz m cm mm km kmh mph mi miles? meters? metres? ft feet inch(?:es)? lit(?:er|re)s? cups? degrees? grad
    grados w kw kwh v hz kb mb gb tb kcal г л м см км""",
    "岁 歲 歳 个月 毫克 毫升 公斤 ミリ 세(?!트) 살 개월 ขวบ มก साल वर्ष मिलीग्राम % ‰ ° 公里 米 克 度",
)
OTHER_UNIT = _any_of(
    """usd eur gbp chf dollars? dólares euros? pounds? kr zł руб~ yen rupees?
    months? years? hours? minutes? items units pieces pcs people persons guests monthly yearly
    more(?!_than) of(?!_last|_this) or_(?:more|less|so) per each (?:an?|every)_(?:day|week|month|year)""",
    r"[$€£¥₹₩₽] 元 円 원 个 個 件 개",
)
DAYS = _any_of(
    "days? weeks? tagen? wochen? días? dias? semanas? jours? semaines? giorni dagen dni gün~ дн(?:я|ей) день недел~",
    "天 日 일 วัน दिन",
)
MONTH = _any_of(
    "january february march april may(?!_[a-z]) june july august september october november december"
)

NUMERALS = frozenset(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million half
    zwei drei vier fünf sechs sieben acht neun zehn zwanzig vierzig hundert deux trois quatre cinq sept huit neuf
    dix vingt trente quarante cent mille dos tres cuatro cinco seis siete ocho nueve diez veinte treinta cuarenta
    cien mil два три четыре пять шесть семь восемь девять десять двадцать сорок сто
    〇 零 一 二 两 三 四 五 六 七 八 九 十 百 千 万 半""".split()  # noqa: SIM905
)
