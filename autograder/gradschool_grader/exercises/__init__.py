"""How an exercise is declared, checked and reported."""
