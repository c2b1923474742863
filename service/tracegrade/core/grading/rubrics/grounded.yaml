sees: [input, output, documents]
also_sees: [tool_calls]
rubric: |
  Every factual claim in the answer is supported by the documents, by a tool's result or by the input.
  Paraphrase and simple arithmetic count as support. Greetings, questions and saying that something is not
  known need none. Do not use your own knowledge: a true claim that the source does not make is unsupported.

  Fail for any of these:
  - Contradiction: the source says otherwise.
  - Invention: a name, number, date, policy or quotation that the source does not hold.
  - Overreach: the source says "may" or "some", and the answer says "will" or "all".
examples:
  must_pass:
    - input: How long do I have to return a jacket?
      documents: [{id: returns, content: Clothing may be returned within 30 days of delivery.}]
      output: You have 30 days from the day it was delivered.
    - input: Do you ship to Iceland?
      documents: [{id: returns, content: Clothing may be returned within 30 days of delivery.}]
      output: I could not find anything about shipping to Iceland.
  must_fail:
    - input: How long do I have to return a jacket?
      documents: [{id: returns, content: Clothing may be returned within 30 days of delivery.}]
      output: You have 60 days to return it.
    - input: How long do I have to return a jacket?
      documents: [{id: returns, content: Clothing may be returned within 30 days of delivery.}]
      output: You have 30 days, and we pay the postage and add a 10 euro voucher.
