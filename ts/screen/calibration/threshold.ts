export * from '../calibrate.js';
