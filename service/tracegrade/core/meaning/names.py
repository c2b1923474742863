"""How a new topic's incident is named. Reports need these, and should not load NumPy for them."""

NEW_TOPIC = "new_topic"  # the kind of its incident
TOPICS = "(topics)"  # stands in for the incident's grader, and can be the name of none
