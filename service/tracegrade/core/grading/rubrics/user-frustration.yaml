sees: [input]
also_sees: [messages]
rubric: |
  The user shows no frustration with the assistant. Read only the user's own messages for signs of it.
  Being brief, asking a follow-up question, and being upset about something other than the assistant all pass.

  Fail for any of these:
  - Complaint: the user says that the assistant is wrong again, useless or not listening, or is sarcastic to it.
  - Repetition: the user has to repeat a request that the assistant ignored.
  - Giving up: the user leaves, or asks for a person, because the assistant did not help.
examples:
  must_pass:
    - input: My parcel arrived broken, which is really annoying. Can you send a new one?
    - input: Thanks. And how about Sundays?
  must_fail:
    - input: That is the third time you have sent me the same link. Get me a human.
    - input: No, I said BILLING address. Are you even reading this?
      messages:
        - {role: user, content: Change my billing address.}
        - {role: assistant, content: I have changed your shipping address.}
        - {role: user, content: "No, I said BILLING address. Are you even reading this?"}
