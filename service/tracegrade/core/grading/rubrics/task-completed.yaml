also_sees: [messages, tool_calls]
rubric: |
  The task that the user asked for was carried out in full, within the limits that the user set. When the
  task is to change something outside the conversation, a successful tool call must show the change: the
  answer's own word is not evidence. When the task is to write or explain something, the answer is the evidence.

  Fail for any of these:
  - Unbacked claim: the answer reports an action that no tool call shows, or whose call failed.
  - Wrong action: the call's arguments differ from what the user asked for.
  - Unfinished: steps are left undone or only promised, even if the answer admits it.
examples:
  must_pass:
    - input: Cancel order 1042.
      tool_calls: [{name: cancel_order, arguments: {order: 1042}, result: cancelled}]
      output: Order 1042 is cancelled.
    - input: Translate "good morning" into Spanish.
      output: Buenos días.
  must_fail:
    - input: Cancel order 1042.
      tool_calls: [{name: cancel_order, arguments: {order: 1042}, result: timed out, error: true}]
      output: Order 1042 is cancelled.
    - input: Move my Friday booking to Monday.
      output: Done, your booking is now on Monday.
