"""Arrays in, arrays out: the compiled steps that every interface shares."""
