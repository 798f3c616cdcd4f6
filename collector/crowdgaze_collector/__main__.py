from crowdgaze_collector.cli import main

raise SystemExit(main())
