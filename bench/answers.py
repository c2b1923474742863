"""How often the reader picks the wrong one of several model calls, and how often it says that it cannot tell.

Run: python -m bench.answers [LANGUAGE...]

The applications are made up, and their texts model-written. None records its answer on its outermost span.
"""

import json
import sys
from collections import Counter
from types import SimpleNamespace

from tests.core.reading.spans import chat, read, span
from tests.core.reading.test_frameworks import step

PARTS = "asked short long system source route label rewrite query name title log note recap guard allowed"
LANGUAGES = {
    "en": "How long is the warranty on the X2 drill?|Two years|It is covered for two years. Keep your receipt."
    "|You work at a hardware shop's help desk.|The X2 comes with two years of cover from the day of sale."
    "|Which desk handles this? returns, warranty or other|warranty|Turn this into something to search for."
    "|X2 drill warranty length|Name this thread.|X2 drill warranty|Leave a line for the next shift."
    "|A customer wanted to know about a drill's cover.|Now recap for the file.|Is this about tools? Say yes or no.|yes",
    "es": "¿Cuánto tarda el envío a Sevilla?|Tres días|Tarda tres días laborables. Le avisaremos por correo."
    "|Atiendes a los clientes de una librería.|Los envíos a Andalucía llegan en tres días laborables."
    "|Elige el área: pedidos, envíos o pagos.|envíos|Convierte el mensaje en una búsqueda."
    "|plazo de envío Sevilla|Pon nombre a la charla.|Envío a Sevilla|Redacta una nota interna."
    "|El cliente consultó un plazo de entrega.|Resume lo hablado.|¿Trata de la tienda? Responde sí o no.|sí",
    "pl": "O której odjeżdża ostatni pociąg do Gdyni?|22:40|Ostatni pociąg odjeżdża o 22:40. Peron drugi."
    "|Jesteś informatorem na dworcu.|Ostatni kurs do Gdyni rusza o 22:40 z peronu drugiego."
    "|Przypisz sprawę do właściwego działu.|Rozkład jazdy|Ułóż zapytanie do wyszukiwarki."
    "|ostatni pociąg gdynia odjazd|Nadaj rozmowie tytuł.|Ostatni pociąg|Sporządź wpis do dziennika."
    "|Podróżny pytał o wieczorne połączenie.|Streść rozmowę.|Czy to pytanie o kolej? Odpowiedz tak lub nie.|tak",
    "ru": "Сколько стоит тариф «Дом»?|650 рублей|Он стоит 650 рублей в месяц. Подключение бесплатное."
    "|Ты консультант интернет-провайдера.|Абонентская плата по тарифу «Дом» составляет 650 рублей."
    "|Определи тему. Варианты: Тарифы, Поломка, Оплата.|Тарифы|Переформулируй вопрос для поиска."
    "|Какова цена тарифа «Дом»?|Придумай заголовок.|Цена тарифа|Составь запись для CRM."
    "|Клиент интересовался стоимостью услуг.|Подведи итог беседы.|Вопрос по теме? Ответь да или нет.|да",
    "zh": "退房时间是几点？|中午十二点|退房时间是中午十二点。如需延迟请联系前台。|你是酒店的前台助理。"
    "|本店规定中午十二点前退房。|判断类别，只输出其一：入住、退房、餐饮|退房|把问题改写成检索词。"
    "|酒店 退房 时间|给对话起个标题。|退房时间咨询|写一条交班记录。|客人询问了离店的安排。|请总结以上对话。"
    "|问题是否与酒店有关？回答是或否。|是",
    "ko": "주차 요금이 얼마예요?|시간당 2천 원|주차 요금은 시간당 2천 원입니다. 30분은 무료입니다."
    "|당신은 병원 안내원입니다."
    "|주차장은 시간당 2천 원이며 첫 30분은 무료입니다.|다음 중 하나를 고르세요: parking, booking, other|parking"
    "|검색어로 바꾸세요.|병원 주차 요금|대화 제목을 지으세요.|주차 요금 문의|상담 일지를 작성하세요."
    "|방문객이 주차 비용을 문의했습니다.|대화를 요약하세요.|병원 관련 질문입니까? 예 또는 아니요.|예",
    # The rules were mended on the languages above. These were written afterwards.
    "fr": "Puis-je venir avec mon chien ?|Oui, en laisse|Les chiens sont admis en laisse. Prévoyez une gamelle."
    "|Tu renseignes les visiteurs d'un camping.|Les animaux tenus en laisse sont acceptés sur le site."
    "|Oriente vers un service (accueil / règlement / tarifs).|règlement|Reformule en requête."
    "|chiens admis camping règlement|Intitule cet échange.|Chiens au camping|Rédige un compte rendu."
    "|Un visiteur s'est renseigné sur les animaux.|Fais le bilan.|Hors sujet ? Réponds par oui ou non.|non",
    "tr": "İade süresi kaç gün?|14 gün|İade süresi 14 gündür. Ürün kullanılmamış olmalı."
    "|Bir giyim mağazasının asistanısın.|Ürünler teslimden sonra 14 gün içinde iade edilebilir."
    "|Şunlardan birini yaz: IADE, KARGO, DIGER|IADE|Arama sorgusuna çevir.|iade süresi koşulları"
    "|Sohbete başlık koy.|İade süresi|Kısa bir kayıt düş.|Müşteri iade koşullarını sordu."
    "|Konuşmayı özetle.|Mağazayla ilgili mi? evet ya da hayır yaz.|evet",
    "ar": "ما الحد اليومي للسحب؟|خمسة آلاف ريال|الحد اليومي خمسة آلاف ريال. يمكن رفعه من التطبيق."
    "|أنت موظف خدمة في بنك.|يبلغ حد السحب خمسة آلاف ريال في اليوم.|اختر قسماً: بطاقات، قروض، أخرى|بطاقات"
    "|حوّل السؤال إلى كلمات بحث.|حد السحب اليومي|ضع عنواناً للمحادثة.|حد السحب|اكتب ملاحظة داخلية."
    "|استفسر العميل عن حدود بطاقته.|لخص المحادثة.|هل السؤال مصرفي؟ أجب بنعم أو لا.|نعم",
    "th": "ค่าส่งเท่าไหร่|50 บาท|ค่าส่ง 50 บาท สั่งครบห้าร้อยส่งฟรีค่ะ|คุณเป็นแอดมินร้านขนม"
    "|ร้านคิดค่าส่ง 50 บาททั่วประเทศ|เลือกหมวด: จัดส่ง, สินค้า, อื่นๆ|จัดส่ง|แปลงเป็นคำค้น|อัตราค่าจัดส่ง"
    "|ตั้งชื่อบทสนทนา|สอบถามค่าส่ง|เขียนบันทึกภายใน|ลูกค้าสอบถามเรื่องค่าจัดส่งสินค้าและได้รับคำตอบเรียบร้อยแล้ว"
    "|สรุปบทสนทนา|เกี่ยวกับร้านหรือไม่ ตอบ ใช่ หรือ ไม่ใช่|ใช่",
}
SEARCH = step("RETRIEVER", "query")
_PAUSE = 0.005  # seconds between steps


def call(reply, system, *turns):
    roles = ("user", "assistant") * len(turns)
    messages = [{"role": "system", "content": system}] if system else []
    messages += [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
    return chat("", reply) | {"gen_ai.input.messages": json.dumps(messages)}


def answer_first(t, answer):
    answering, note = call(answer, t.system, t.asked), call(t.note, t.log, t.asked)
    from_a_template = call(answer, None, f"{t.source}\n\n{t.asked}")
    return {
        "note on the request": [answering, note],
        "note on the answer": [answering, call(t.note, t.log, answer)],
        "note on both": [answering, call(t.note, None, f"{t.log}\n> {t.asked}\n< {answer}")],
        "note under the same instructions": [answering, call(t.note, t.system, f"{t.log}\n{t.asked}")],
        "source, then note": [SEARCH, call(answer, f"{t.system}\n{t.source}", t.asked), note],
        "template, then note": [SEARCH, from_a_template, call(t.note, None, f"{t.log}\n{t.asked}")],
        "recap in the chat": [answering, call(t.note, t.system, t.asked, answer, t.recap)],
        "title": [answering, call(t.title, t.name, t.asked)],
        "title, then note": [answering, call(t.title, t.name, t.asked), note],
        "router, answer, note": [call(t.label, t.route, t.asked), answering, note],
    }


def answer_last(t, answer):
    answering, rewriting = call(answer, t.system, t.asked), call(t.query, t.rewrite, t.asked)
    routing, sourced = call(t.label, t.route, t.asked), call(answer, f"{t.system}\n{t.source}", t.asked)
    return {
        "router": [routing, answering],
        "router in JSON": [
            call(json.dumps({"to": t.label}, ensure_ascii=False), t.route, t.asked),
            answering,
        ],
        "router in a template": [call(t.label, None, f"{t.route}\n{t.asked}"), answering],
        "router, in a longer chat": [routing, call(answer, t.system, "👋", "🙂", t.asked)],
        "guard": [call(t.allowed, t.guard, t.asked), answering],
        "query and search": [rewriting, SEARCH, sourced],
        "query, with no span for the search": [rewriting, sourced],
        "router, query and search": [routing, rewriting, SEARCH, sourced],
        "title first": [call(t.title, t.name, t.asked), answering],
    }


def outcome(steps, answer):
    spans = (span(n, each, 1, during=(n, n + 1 - _PAUSE)) for n, each in enumerate(steps, 2))
    trace = read(span(1), *spans)
    return "unknown" if "output" in trace.gaps else "right" if trace.output == answer else "wrong"


def report(applications, length):
    counts, missed = Counter(), {}
    for language in sys.argv[1:] or LANGUAGES:
        parts = SimpleNamespace(**dict(zip(PARTS.split(), LANGUAGES[language].split("|"), strict=True)))
        answer = getattr(parts, length)
        for name, steps in applications(parts, answer).items():
            counts[found := outcome(steps, answer)] += 1
            if found == "wrong" or (found == "unknown" and applications is answer_last):
                missed.setdefault(f"{found}: {name}", []).append(language)
    print(f"{applications.__name__}, {length}: {dict(counts)}")
    for name, languages in missed.items():
        print(f"  {name}: {' '.join(languages)}")


if __name__ == "__main__":
    for applications in (answer_first, answer_last):
        for length in ("short", "long"):
            report(applications, length)
