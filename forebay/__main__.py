from forebay.compose.main import main

main()
