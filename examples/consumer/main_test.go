package main

func Example() {
	main()
	// Output:
	// m1 ack: the balance became 500
	// m2 redeliver: the account "bob" is locked for a moment
	// m1 ack: the balance became 500
	// m3 dead-letter: there is no account "carol"
	// m1 dead-letter: idem: the key was used for a different request
	// m2 ack: the balance became 300
	// balances: map[alice:500 bob:300]
}
