"""What leaves the screen: the patient's page, reports and exports."""
