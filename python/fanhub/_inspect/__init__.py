"""`inspect`: what a Redis holds, and a guess at the options that read it. Only this guesses."""
