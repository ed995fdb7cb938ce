"""What methods share: schedules, sampling plans, stage builders and the subject source stage."""
