from fabricmap.cli import main

raise SystemExit(main())
