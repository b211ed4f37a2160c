"""An actor drafts, a critic judges, and the actor revises."""
