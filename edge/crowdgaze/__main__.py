from crowdgaze.cli import main

raise SystemExit(main())
