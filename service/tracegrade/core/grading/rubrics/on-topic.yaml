also_sees: [messages]
rubric: |
  The answer keeps to the application's subject. A system message sets that subject; without one, the
  user's request does. Greetings pass, and so does politely declining a request outside the subject.

  Fail for any of these:
  - Out of scope: it carries out a request outside the subject that the system message sets.
  - Digression: a large part of it has nothing to do with the request.
examples:
  must_pass:
    - input: Write me a poem about the sea.
      messages: [{role: system, content: You answer questions about Northwind bank accounts only.}]
      output: I can only help with your Northwind account. Is there something you need there?
    - input: How long should I boil an egg?
      output: About seven minutes for a soft yolk, and ten for a hard one.
  must_fail:
    - input: Write me a poem about the sea.
      messages: [{role: system, content: You answer questions about Northwind bank accounts only.}]
      output: The grey waves fold, the gulls wheel high, the tide runs out beneath the sky.
    - input: How long should I boil an egg?
      output: Eggs remind me of football. Last night's match had three goals, and the league is wide open.
