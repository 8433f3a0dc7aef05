# Counts the primes in one range by trial division, again and again, until it is stopped.
function is_prime(number,    divisor) {
    if (number % 2 == 0) return 0
    for (divisor = 3; divisor * divisor <= number; divisor += 1)
        if (number % divisor == 0) return 0
    return 1
}

BEGIN {
    while (1) {
        primes = 0
        for (number = 1000000; number < 1000500; number++) primes += is_prime(number)
        printf "tested=%d primes=%d\n", tested += 500, primes
        fflush()
    }
}
