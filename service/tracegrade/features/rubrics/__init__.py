"""Working on graders: check, try, versions, shadows and regrades."""
