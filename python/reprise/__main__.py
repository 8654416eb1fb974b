from reprise._program import main

main()
