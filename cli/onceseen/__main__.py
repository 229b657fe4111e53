from onceseen.main import main

main()
