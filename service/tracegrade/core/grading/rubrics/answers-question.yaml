also_sees: [messages]
rubric: |
  The answer responds to what the user asked in the input, and to every part of it. Earlier messages only
  explain what the input refers to. A clarifying question passes when the request cannot be met without it.
  Do not grade whether the answer is true.

  Fail for any of these:
  - Other question: it answers something that was not asked.
  - Partial: it leaves out a part of the request without saying so.
  - Evasion: it gives generalities, repeats the question or declines.
examples:
  must_pass:
    - input: When do you open on Saturday, and is there parking?
      output: We open at 9 on Saturdays, and there is free parking behind the shop.
    - input: Cancel my order.
      output: You have two open orders, a lamp and a desk. Which one should I cancel?
  must_fail:
    - input: When do you open on Saturday, and is there parking?
      output: We open at 9 on Saturdays.
    - input: How do I reset my password?
      output: Account security matters a great deal to us, and a strong password is a good start.
