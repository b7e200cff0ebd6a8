"""`make train`: fine-tuning a multi-stage model on a user's images and markup."""
