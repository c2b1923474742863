"""A label, then sentences: a router and its answer, or a classifier whose label is the answer and a text beside it.

Run: python -m bench.answers_after_labels [APPLICATION...]

The applications are made up, and their texts model-written. None records its answer on its outermost span.
"""

import json
import sys
from collections import Counter
from types import SimpleNamespace

from bench.answers import call, outcome

PARTS = "asked sort label system answer log note why reason order draft"
APPLICATIONS = {
    "en-parcel": "My parcel arrived crushed and the vase is broken.|One of: damage, delay, other|damage"
    "|You look after customers of a gift shop.|Sorry about that. Send us a photo and you will get a new one."
    "|Jot down what the warehouse needs to know.|Vase broken in transit. Packing should be checked."
    "|Give the grounds for the decision.|A broken vase is damage, not a delay."
    "|Word a complaint to the carrier.|One of our parcels was crushed. Please open a claim.",
    "en-vpn": "Why does the VPN drop every hour?|Triage it: network, hardware or access.|network"
    "|You are the IT help desk.|The session expires after sixty minutes. Turn on auto-renew in the client."
    "|Brief the on-call engineer.|Hourly VPN drops, probably a session timeout."
    "|State the reasoning in a sentence.|A dropping tunnel points to the network."
    "|Put together a bug report.|VPN disconnects hourly. Expected: a stable session.",
    "de-bank": "Warum wurde meine Karte gesperrt?|Wähle: Karte, Kredit, Sonstiges.|Karte"
    "|Du berätst Kunden einer Bank.|Nach drei falschen PIN-Eingaben wird sie gesperrt. Rufen Sie uns an."
    "|Halte den Vorgang intern fest.|Kundin fragt nach dem Grund einer Sperre."
    "|Begründe die Einstufung.|Es geht um eine Sperre, nicht um einen Kredit."
    "|Entwirf eine Meldung an die Fachabteilung.|Bitte die Sperre prüfen und Rückmeldung geben.",
    "ja-hotel": "部屋のエアコンが動きません。|設備、予約、その他から選んでください。|設備"
    "|あなたはホテルのフロント係です。|申し訳ございません。すぐに係の者が伺います。"
    "|引き継ぎを書いてください。|客室の空調が故障。点検が必要。|分類の根拠を述べてください。"
    "|空調の不具合なので設備に該当する。|業者への依頼文を作ってください。|空調の修理を依頼します。",
    "en-review": "The blender died after two weeks. Never again.|Sentiment: positive, neutral or negative.|negative"
    "|You speak for a kitchenware brand.|That should not happen. We will replace your blender for free."
    "|Tell the product team what went wrong.|Motor failure within a fortnight of purchase."
    "|Back up the rating with evidence.|The words 'never again' show strong displeasure."
    "|Come up with a post for the quality channel.|Another early blender failure came in today.",
    "en-leave": "Can I carry unused leave into next year?|Classify as payroll, leave or benefits.|leave"
    "|You are an HR assistant. Keep it short.|Up to five days carry over. They expire in March."
    "|You are an HR analyst. Capture the gist for the case system.|Query on carrying over unused days."
    "|Say what led to this category.|Unused days off are a matter of leave policy."
    "|Propose an FAQ entry.|Carry-over: rules for unused days at the end of the year.",
    "en-tutor": "Explain how vaccines work.|Subject? biology, history or maths|biology"
    "|You are a patient science tutor.|A vaccine shows the immune system a harmless piece of a germ."
    "|Record the learning need.|Basic immunology, introductory level."
    "|Defend the choice.|Immunity belongs to the life sciences."
    "|Sketch a homework task.|Draw the steps of an immune response.",
    "en-fraud": "Someone used my card in another country!|Pick the intent: fraud, limits, fees.|fraud"
    "|Handle card problems calmly.|I have frozen your card. You will not pay for those charges."
    "|Flag the risks for compliance.|Possible card theft abroad; freeze advised."
    "|Account for the outcome.|Unauthorised use abroad is typical of fraud."
    "|Alert the security desk.|Suspected stolen card, please investigate.",
    "en-gym": "Is the pool open on Sundays?|Choose hours, prices or classes.|hours"
    "|Questions about the Riverside gym. Be friendly and concise.|It is open from eight until two on Sundays."
    "|Boil this down for the weekly digest.|Interest in weekend swimming."
    "|Lay out the logic behind the tag.|It concerns when a facility is open."
    "|Think of a notice for the lobby.|Swimming on Sunday? See the timetable at the desk.",
    "es-luz": "Me han cobrado dos veces la factura de marzo.|Clasifica: cobros, averías o altas.|cobros"
    "|Eres el asistente de una eléctrica.|Lamento el error. Le devolveremos el importe en tres días."
    "|Deja constancia para el equipo.|Cargo duplicado en marzo, pendiente de devolución."
    "|Justifica la categoría.|Se trata de un pago repetido."
    "|Prepara un aviso para contabilidad.|Hay que anular un recibo duplicado de marzo.",
    "pt-voo": "Posso levar uma mala de mão de 12 kg?|Escolha: bagagem, reservas, outros.|bagagem"
    "|Você atende passageiros de uma companhia aérea.|O limite é de 10 kg. Acima disso, a mala é despachada."
    "|Registre o atendimento.|O passageiro perguntou sobre o peso permitido."
    "|Explique a classificação.|A pergunta trata de bagagem e do seu peso."
    "|Sugira uma melhoria para o site.|Mostrar o limite de peso na página de compra.",
    "fr-colis": "Je n'arrive plus à me connecter à mon compte.|Catégorie : connexion, paiement ou autre.|connexion"
    "|Tu es conseiller pour une boutique en ligne.|Cliquez sur « mot de passe oublié » et vous recevrez un lien."
    "|Consigne l'incident.|Accès au compte impossible depuis ce matin."
    "|Motive ce classement.|Le message décrit un échec d'identification."
    "|Prépare un courriel de relance.|Bonjour, avez-vous pu accéder à votre compte ? Cordialement.",
    "it-treno": "Come chiedo il rimborso per un ritardo?|Scegli tra rimborsi, orari e abbonamenti.|rimborsi"
    "|Sei l'assistente di una ferrovia.|Basta compilare il modulo online entro un anno dal viaggio."
    "|Scrivi un appunto per l'operatore.|Richiesta di indennizzo per ritardo, da seguire."
    "|Motiva la scelta.|L'utente vuole indietro il prezzo del biglietto."
    "|Abbozza una segnalazione.|Si segnala un ritardo con richiesta di indennizzo.",
    "nl-fiets": "Mijn accu laadt niet meer op.|Kies: reparatie, bestelling, overig.|reparatie"
    "|Je helpt klanten van een fietsenwinkel.|Vervelend! Breng de fiets langs, dan meten we uw accu door."
    "|Maak een werkbon.|Accu laadt niet; doormeten en zo nodig vervangen."
    "|Onderbouw de keuze.|Een defect onderdeel valt onder reparatie."
    "|Stel een bericht aan de leverancier op.|Wij hebben een defecte accu en vragen om garantie.",
    "ru-dostavka": "Где мой заказ? Жду уже неделю.|Выбери: доставка, оплата, возврат.|доставка"
    "|Ты оператор магазина.|Ваш заказ уже в пути и прибудет завтра."
    "|Оставь пометку для смены.|Покупатель неделю ждёт заказ и недоволен."
    "|Обоснуй выбор.|Речь идёт о задержке, поэтому это доставка."
    "|Составь запрос курьерской службе.|Просим сообщить, где находится отправление.",
    "zh-dianshang": "我想把收货地址改成公司。|从以下选一个：物流、退款、发票|物流|你是电商客服。"
    "|好的，请把新地址发给我，我马上为您修改。|写一条工单备注。|需要变更收货地址，尚未发货。|说明分类理由。"
    "|修改地址属于配送环节。|起草给仓库的通知。|该订单地址有变，请暂缓发货。",
    "ko-tongsin": "해외에서 데이터를 쓰면 요금이 얼마인가요?|하나를 고르세요: 로밍, 요금제, 기기|로밍"
    "|당신은 통신사 상담원입니다.|하루 9,900원입니다. 앱에서 신청하실 수 있습니다."
    "|상담 메모를 남기세요.|고객이 해외 데이터 비용을 문의함.|분류 이유를 쓰세요."
    "|해외 사용에 관한 내용이므로 로밍에 해당한다.|안내 문자 초안을 쓰세요.|출국 전에 요금제를 확인하세요.",
    "fi-kirjasto": "Voinko uusia lainan verkossa?|Valitse: lainat, tilat tai muu.|lainat"
    "|Olet kirjaston neuvoja.|Kyllä, laina uusitaan verkkokirjastossa enintään viisi kertaa."
    "|Kirjaa yhteydenotto.|Asiakas tiedusteli uusimista.|Perustele luokitus.|Viesti koskee uusimista."
    "|Laadi ehdotus ohjesivulle.|Lisätään sivulle ohje uusimisesta.",
    "tr-kargo": "Ürün yanlış bedende geldi.|Birini seç: değişim, kargo, ödeme.|değişim"
    "|Bir mağazanın müşteri temsilcisisin.|Özür dileriz. Ürünü ücretsiz değiştirebilirsiniz."
    "|Depo için not düş.|Yanlış beden gönderilmiş, stok kontrol edilmeli."
    "|Kararı gerekçelendir.|Beden hatası ürünün yenisiyle değişmesini gerektirir."
    "|Tedarikçiye yazı hazırla.|Etiketlerde beden hatası tespit edilmiştir.",
    "id-dompet": "Saldo saya belum masuk sejak kemarin.|Pilih: saldo, akun, promo.|saldo"
    "|Kamu adalah asisten dompet digital.|Mohon maaf. Saldo Anda akan masuk dalam satu jam."
    "|Buat catatan internal.|Isi ulang tertunda sejak kemarin.|Jelaskan alasannya."
    "|Pesan ini membahas dana yang tertunda.|Susun laporan untuk tim teknis.|Ada transaksi yang tertahan.",
    "hi-bima": "मेरी पॉलिसी कब समाप्त होगी?|एक चुनें: policy, claim, other|policy|आप बीमा कंपनी के सहायक हैं।"
    "|आपकी पॉलिसी 31 मार्च को समाप्त होगी।|आंतरिक टिप्पणी लिखें।|ग्राहक ने समाप्ति की तारीख पूछी।"
    "|वर्गीकरण का कारण बताएँ।|प्रश्न अवधि से जुड़ा है।|एजेंट के लिए संदेश बनाएँ।|नवीनीकरण के लिए संपर्क करना है।",
    "sw-simu": "Nataka kubadilisha namba yangu ya siri.|Chagua: usalama, salio, mengine.|usalama"
    "|Wewe ni msaidizi wa kampuni ya simu.|Piga *150# kisha uchague badilisha namba ya siri."
    "|Andika kumbukumbu.|Ombi la kubadili namba ya siri.|Eleza sababu.|Namba ya siri hulinda akaunti."
    "|Andaa ujumbe kwa fundi.|Akaunti moja inahitaji namba mpya ya siri.",
}


def wirings(t, told, reply):
    """How the later call is given its instructions, the request and the label."""
    return {
        "request alone": call(reply, told, t.asked),
        "label in the instructions": call(reply, f"{told}\n[{t.label}]", t.asked),
        "label after the request": call(reply, told, f"> {t.asked}\n\n=> {t.label}"),
        "one template": call(reply, None, f"{told}\n\n{t.asked}"),
    }


def outcomes(t):
    texts = {"answer": (t.system, t.answer), "note": (t.log, t.note)}
    texts |= {"justification": (t.why, t.reason), "draft": (t.order, t.draft)}
    for label in (t.label, json.dumps({"class": t.label}, ensure_ascii=False)):
        for kind, (told, reply) in texts.items():
            for wiring, later in wirings(t, told, reply).items():
                if (kind, wiring) not in {
                    ("justification", "request alone"),
                    ("justification", "one template"),
                }:
                    steps = [call(label, t.sort, t.asked), later]
                    yield kind, wiring, outcome(steps, reply if kind == "answer" else label)


if __name__ == "__main__":
    counts, missed = {}, {}
    for name in sys.argv[1:] or APPLICATIONS:
        parts = SimpleNamespace(**dict(zip(PARTS.split(), APPLICATIONS[name].split("|"), strict=True)))
        for kind, wiring, found in outcomes(parts):
            counts.setdefault(kind, Counter())[found] += 1
            if found == "wrong" or (found, kind) == ("unknown", "answer"):
                missed.setdefault(kind, {}).setdefault(f"{found}: {wiring}", {})[name] = None
    for kind, found in counts.items():
        print(f"{kind}: {dict(found)}")
        for what, names in missed.get(kind, {}).items():
            print(f"  {what}: {' '.join(names)}")
