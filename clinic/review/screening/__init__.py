"""The screening score: its stored results, and the referral list that follows from them."""
